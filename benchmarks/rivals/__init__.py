"""What we are compared with. Runs on the guest, with the standard library only."""
