"""What serves only the evidence files of earlier releases, which keep replaying offline."""
