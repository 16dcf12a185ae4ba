"""How the queue page's time grows with what is waiting."""
