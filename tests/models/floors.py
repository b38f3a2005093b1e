"""Prints the oldest version of each provider's package that a bundle may install, for `make test-floors`."""

from packaging.specifiers import SpecifierSet

from b4run.contract.providers import PROVIDERS

if __name__ == "__main__":
    for provider in PROVIDERS.values():
        [floor] = (each.version for each in SpecifierSet(provider.versions) if each.operator == ">=")
        print(f"{provider.package}=={floor}")
