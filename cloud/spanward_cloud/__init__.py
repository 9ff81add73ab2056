"""The record, the alarms, training, and what the operator sees."""
