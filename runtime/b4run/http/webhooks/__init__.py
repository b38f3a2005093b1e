"""Webhooks: an event for each run that ends or pauses, stored with its record and then sent."""

from .sender import WebhookSender

__all__ = ["WebhookSender"]
