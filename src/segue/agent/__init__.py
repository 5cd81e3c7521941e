"""Work that takes more than one call: sessions, summaries, the tool loop, agents and teams."""
