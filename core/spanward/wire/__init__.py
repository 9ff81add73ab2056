"""What travels over MQTT. docs/wire.md is the specification."""
