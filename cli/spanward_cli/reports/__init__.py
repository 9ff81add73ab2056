"""What commands write for people to read."""
