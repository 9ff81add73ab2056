"""The demo runs the real commands as processes, with a small MQTT broker of its own."""
