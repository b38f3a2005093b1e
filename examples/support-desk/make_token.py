"""Prints a token for trying the desk, good for an hour: python make_token.py NAME [ROLE]..."""

import os
import sys
import time

import jwt
from dotenv import load_dotenv

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    load_dotenv()
    if not (secret := os.environ.get("JWT_SECRET")):
        sys.exit("Set JWT_SECRET in .env first.")
    name, *roles = sys.argv[1:]
    claims = {"sub": name, "roles": roles, "aud": "support-desk", "exp": int(time.time()) + 3600}
    print(jwt.encode(claims, secret, algorithm="HS256"))
