"""Who a request is from, and what they may reach. Every wire goes through here."""
