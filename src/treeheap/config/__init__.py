"""The training configuration: its schema, validation and corpus-dependent defaults."""
