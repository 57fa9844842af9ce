"""Writers of tables in the formats of other tools."""
