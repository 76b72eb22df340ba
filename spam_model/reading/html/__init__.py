"""What an HTML part shows, once its styles are applied."""
