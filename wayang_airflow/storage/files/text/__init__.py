"""Files of text as lines and blocks of records: what the text, CSV and JSON formats share."""
