"""An agent's card: what the manifest says of its route, with this server's address and sign-in."""

import json
from typing import Any

from a2a import types
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from starlette.requests import Request

from ...api.auth import Jwt
from ...routes.exposed import Schema, description_of, param_schemas
from ...spec import AppSpec, RouteSpec

CARD_PATH = "/.well-known/agent-card.json"
_TEXT, _JSON = "text/plain", "application/json"


def card_of(
    request: Request, app: AppSpec, route: RouteSpec, input_schema: Schema | None, has_key: bool
) -> dict[str, Any]:
    url = public_url(request).removesuffix(CARD_PATH)
    name, description = url.rpartition("/")[2], description_of(route)
    usage = [description]
    if input_schema is not None:
        usage.append(f"Send one data part that fits this JSON Schema: {json.dumps(input_schema)}")
    if params := param_schemas(route):
        usage.append(f"Send these parameters in a data part or the message's metadata: {json.dumps(params)}")
    card = types.AgentCard(
        name=name,
        description=description,
        version="1",
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=version)
            for version in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        default_input_modes=[_TEXT, _JSON, "*/*"] if input_schema is None else [_JSON, _TEXT],
        default_output_modes=[_TEXT, _JSON],
        skills=[types.AgentSkill(id=name, name=name, description="\n\n".join(usage), tags=[route.kind])],
    )
    # An `auth` function or a middleware may read any header, so nothing can be said of those.
    if (is_jwt := isinstance(app.config.auth, Jwt)) or (has_key and app.config.auth is None):
        bearer = card.security_schemes["bearer"].http_auth_security_scheme
        bearer.scheme, bearer.bearer_format = "Bearer", "JWT" if is_jwt else ""
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return agent_card_to_dict(card)


def public_url(request: Request) -> str:
    """A forged header misleads only its sender, since no answer is cached."""

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    url, prefix = request.url, forwarded("prefix").rstrip("/")
    if request.scope.get("root_path", "").startswith(prefix):  # the host has been told of it too
        prefix = ""
    return f"{forwarded('proto') or url.scheme}://{forwarded('host') or url.netloc}{prefix}{url.path}"
