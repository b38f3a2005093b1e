"""Will the bundle start? These checks join what the readers of bodies found in single files."""
