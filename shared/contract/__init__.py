"""What every part agrees on: messages, errors, settings, releases, event types and times."""
