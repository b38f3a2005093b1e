# /// script
# dependencies = ["pyjwt", "python-dotenv"]
# ///
"""Prints a token that is good for an hour: uv run make_token.py NAME [ROLE]..."""

import os
import sys
import time

import jwt
from dotenv import load_dotenv

load_dotenv()
name, *roles = sys.argv[1:]
claims = {"sub": name, "roles": roles, "aud": "support-desk", "exp": int(time.time()) + 3600}
print(jwt.encode(claims, os.environ["JWT_SECRET"], algorithm="HS256"))
