"""What the public and the internal listener share: request bodies and sign-in."""
