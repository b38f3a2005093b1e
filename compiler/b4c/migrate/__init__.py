"""Adds routes and a config to a LangGraph project. Its code is read, never run, and no file is changed."""

import ast
import os
import re
from pathlib import Path

from b4c import ir
from b4c.discovery.tree import is_ignored
from b4c.errors import EnvironmentFault
from b4c.names import CONFIG_FILE, WORKSPACE, identifier
from b4c.project import read_project
from b4c.project.files import strings

from .context_keys import context_keys, is_sensitive
from .layout import Layout
from .settings import Note, item_ttl, left_behind, read_settings, server_options
from .source_text import Name, assignment, config_module, import_statement
from .sources import CLIENT_FACTORIES, NotImportable, ProjectCode, Reference, relative_path, uses_sdk_client


class Migration:
    """Decides which files a LangGraph project lacks, and writes them."""

    def __init__(self, path: str, existing: ir.App | None) -> None:
        """`existing` is the app as it compiles now, if the project has a `b4_config.py` already."""
        self.root = os.path.dirname(path)
        self.routes: dict[str, str] = {}  # each graph's route key
        self.notes: list[Note] = []  # what is not carried over
        self.review: list[Note] = []  # what is carried over, and decides who can do what
        self._files: dict[str, str] = {}
        self._settings = settings = read_settings(path)
        listed = (each for each in strings(settings.get("dependencies")) if each.startswith("."))
        local = [folder for each in listed if (folder := relative_path(self.root, each)) != "."]
        for folder in (each for each in local if not self._has(each)):
            advice = (
                "`dependencies` lists it, but it does not exist, so a bundle lacks its code and packages."
            )
            self.notes.append(Note(folder, advice))
        self._code = ProjectCode(self.root, local, read_project(self.root, []))

        graphs = {id: self._find(f"graphs.{id}", value) for id, value in settings["graphs"].items()}
        if not any(graphs.values()):
            reasons = " ".join(f"{what!r}: {advice}" for what, advice in self.notes)
            raise EnvironmentFault(f"no graph can be carried over. {reasons}")
        auth, api, embed = self._find_auth(existing), self._find_api(), self._find_embed()
        self._has_users = auth is not None or _has_gate(existing)
        self._layout = Layout(self._code, api, existing.places if existing else None)
        self.notes += self._layout.notes
        self._files[CONFIG_FILE] = ""  # it is written first, so that no route is ever without its `auth`
        self._files |= self._layout.packages
        if api and not self._layout.has_api_in_place:
            self._files[f"{self._layout.places.server_dir}/api.py"] = self._export(api, "app")
        for id, reference in graphs.items():
            if reference:
                self._add_route(id, reference)
        self._add_config(auth, api, embed, existing)
        if existing is None and os.path.isdir(f"{self.root}/{WORKSPACE}"):
            advice = "b4c bundles this folder, and gives `Agent` routes file and shell tools in it."
            self.review.append(Note(WORKSPACE, advice))
        self._note_clients()
        self.notes += left_behind(settings)

    def write(self) -> tuple[list[str], list[str]]:
        """The paths that were written, and those that were there already and stay as they are."""
        kept = [path for path in self._files if self._has(path)]
        written = [path for path in self._files if path not in kept]
        for path in written:
            try:
                Path(self.root, path).parent.mkdir(parents=True, exist_ok=True)
                with open(f"{self.root}/{path}", "x", encoding="utf-8") as file:
                    file.write(self._files[path])
            except OSError as error:
                raise EnvironmentFault(f"cannot write {self.root}/{path}: {error.strerror}.") from None
        return written, kept

    def _has(self, path: str) -> bool:
        return os.path.lexists(f"{self.root}/{path}")

    def _find(self, key: str, value: object) -> Reference | None:
        try:
            return self._code.find(value.get("path") if isinstance(value, dict) else value)
        except NotImportable as error:
            self.notes.append(Note(key, str(error)))
            return None

    def _find_auth(self, existing: ir.App | None) -> Reference | None:
        """A server that was guarded must never start open, so any doubt stops the migration."""
        if "auth" not in self._settings:
            return None
        if not (reference := self._find("auth.path", self._settings["auth"])):
            raise EnvironmentFault(f"`auth.path` cannot be carried over. {self.notes[-1].advice}")
        if existing and not _has_gate(existing):
            raise EnvironmentFault(
                f"the project has an `auth`, but its {CONFIG_FILE} sets none, so anyone could run a graph. "
                "Pass the `Auth` object as `Config(auth=)`, or delete that file, and run this again."
            )
        return reference

    def _find_api(self) -> Reference | None:
        spelled = self._settings.get("http", {}).get("app")
        reference = self._find("http.app", spelled) if spelled else None
        if reference and (tree := self._code.trees.get(reference.file)) and _adds_middleware(tree):
            advice = "It now covers the app's own routes, not runs and threads. Move any check of the caller "
            self.notes.append(Note("middleware of http.app", advice + "to `Config(auth=)` as well."))
        return reference

    def _find_embed(self) -> Reference | str | None:
        """`embed` names either code, or a provider's model."""
        if not (index := self._settings.get("store", {}).get("index")):
            return None
        spelled = index.get("embed")
        model = re.fullmatch(r"([\w-]+):(.+)", spelled) if isinstance(spelled, str) else None
        if model and not (model[2].isidentifier() and self._code.file_of(model[1])):
            return model[0]
        return self._find("store.index", spelled)

    def _note_clients(self) -> None:
        """What would stop a client that reaches LangGraph's server today."""
        if files := [file for file, tree in self._code.trees.items() if _gives_client_a_url(tree)]:
            advice = (
                f"{files[0]} gives it a URL. One that means this server must now end in /langgraph, "
                "and the default port is 8000."
            )
            self.review.append(Note("get_client", advice))
        if self._has_users:
            advice = (
                "Users get 403 for `command.goto`, `command.update`, `as_node` and an update of a paused "
                "run. If your front end sends these, add `client_steering = True` to the route's `index.py`."
            )
            self.review.append(Note("client_steering", advice))
        if not self._settings.get("http", {}).get("cors"):
            advice = (
                "A page on another origin, such as Agent Chat UI, is refused until you list it: "
                '`Config(server={"cors": {"origins": ["http://localhost:3000"]}})`.'
            )
            self.notes.append(Note("CORS for any origin", advice))

    def _export(self, reference: Reference, name: str) -> str:
        statement = import_statement(Name(self._layout.module_of(reference), reference.name, name))
        return f'{statement}\n__all__ = ["{name}"]\n'

    def _add_route(self, id: str, reference: Reference) -> None:
        folder = self._folder_for(id)
        self.routes[id] = f"/{folder}#graph"
        path, text = f"{self._layout.places.app_dir}/{folder}/index.py", self._export(reference, "graph")
        keys, others, headers = context_keys(self._code, reference)
        withheld = [key for key in keys if self._has_users and is_sensitive(key)]
        keys = [key for key in keys if key not in withheld]
        if keys:
            text += "\n# Any caller can set these. Remove those that only the server may set.\n"
            text += assignment("client_context", keys)
        self._files[path] = text
        if self._has(path):
            return
        if keys:
            self.review.append(Note(path, f"Callers can set {', '.join(keys)}."))
        if withheld:
            advice = (
                f"Callers cannot set {', '.join(withheld)}, and get 400 if they try: each is named like an "
                "identity, a role or a service's address. Have middleware pass it to `allow()`, or list "
                "it in `client_context`."
            )
            self.review.append(Note(path, advice))
        if others:
            advice = f"The graph also reads {', '.join(others)}. To allow one, list it in `client_context`."
            self.notes.append(Note(path, advice))
        if headers:
            advice = (
                f"{path} gets no headers in its config. Read them in middleware, and pass them to `allow()`."
            )
            self.notes.append(Note(", ".join(headers), advice))

    def _add_config(
        self,
        auth: Reference | None,
        api: Reference | None,
        embed: Reference | str | None,
        existing: ir.App | None,
    ) -> None:
        options = self._layout.options
        env = self._settings.get("env")
        if isinstance(env, str) and (env := relative_path(self.root, env)) != ".env":
            options["env"] = env
        options |= {"graph_ids": self.routes, "background": {}}
        server = server_options(self._settings, self.notes)
        if auth:
            options["auth"] = Name(self._layout.module_of(auth), auth.name, "auth")
            if api and not self._settings["http"].get("enable_custom_route_auth"):
                server["authenticate_api"] = False
                advice = "Its paths need no sign-in, as before. To change that, remove `authenticate_api`."
                self.review.append(Note("http.app", advice))
        store = {"index": self._index(embed) if embed else None, "ttl": item_ttl(self._settings)}
        store = {name: value for name, value in store.items() if value}
        options |= {name: value for name, value in (("server", server), ("graph_store", store)) if value}
        self._files[CONFIG_FILE] = config_module(options)
        if existing and existing.config:
            self._note_what_config_lacks(options, existing.config)

    def _index(self, embed: Reference | str) -> dict[str, object]:
        given = self._settings["store"]["index"]
        named = embed if isinstance(embed, str) else Name(self._layout.module_of(embed), embed.name, "embed")
        return {name: given[name] for name in ("dims", "fields") if given.get(name)} | {"embed": named}

    def _note_what_config_lacks(self, options: dict[str, object], config: ir.Config) -> None:
        lacking = {name: value for name, value in options.items() if name not in (*config.options, "auth")}
        if ids := {id: key for id, key in self.routes.items() if id not in dict(config.graph_ids)}:
            lacking["graph_ids"] = ids
        for name in ("include", "data_files"):
            if paths := sorted({*getattr(self._layout.places, name)} - {*getattr(config.places, name)}):
                lacking[name] = paths
        for name, value in lacking.items():
            written = " ".join(assignment(name, value).split())
            self.notes.append(Note(name, f"`{CONFIG_FILE}` is left as it is. Add to it: `{written}`."))

    def _folder_for(self, id: str) -> str:
        """A plain segment, which no other route has on any disk or in a bundle."""
        name = re.sub(r"[^\w-]+", "-", id).strip("_-")[:48] or "graph"
        taken = {identifier(key[1:].partition("#")[0]).casefold() for key in self.routes.values()}
        # An id that needs no change keeps its name, wherever it stands in the file.
        exact = {
            identifier(each).casefold()
            for each in self._settings["graphs"]
            if re.fullmatch(r"[^\W_][\w-]*", each)
        }
        folder, number = name, 1
        while (
            (spelled := identifier(folder).casefold()) in taken
            or (folder != id and spelled in exact)
            or is_ignored(folder)
        ):
            number += 1
            folder = f"{name}-{number}"
        return folder


def _has_gate(app: ir.App | None) -> bool:
    return app is not None and (
        "auth" in (app.config.options if app.config else ())
        or any(each.name == "middleware" for each in app.features)
    )


def _adds_middleware(tree: ast.Module) -> bool:
    spelled = (getattr(node, "attr", None) or getattr(node, "arg", None) for node in ast.walk(tree))
    return any(name in ("add_middleware", "middleware") for name in spelled)


def _gives_client_a_url(tree: ast.Module) -> bool:
    return uses_sdk_client(tree) and any(
        isinstance(node, ast.Call)
        and getattr(node.func, "attr", getattr(node.func, "id", "")) in CLIENT_FACTORIES
        and any(each.arg == "url" for each in node.keywords)
        for node in ast.walk(tree)
    )
