"""How tools are declared: their options, arguments, records, readbacks and builds."""
