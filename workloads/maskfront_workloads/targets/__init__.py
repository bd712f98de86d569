"""The serving engines that recipes are exported to, as read from their released source."""
