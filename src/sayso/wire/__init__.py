"""The API's routes and messages, shared by server, client and receiver."""
