"""Static analysis of an app. This file imports nothing, so that a cached build never loads libcst."""
