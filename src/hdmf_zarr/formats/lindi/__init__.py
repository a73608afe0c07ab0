"""LINDI's index, in its JSON and tar forms. What LINDI would read as something else is never written."""
