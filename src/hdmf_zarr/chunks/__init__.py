"""From an index expression to values, through one cache. Every format is read this way, and only supplies chunks."""
