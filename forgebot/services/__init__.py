"""What features share: questions to people, and notifications."""
