@id("only-held-invoices") @reason("The invoice is not on hold.")
@allow("invoice.on_hold") @because("An agent can only clear the hold, and that allows nothing more.")
forbid (principal, action == Action::"release_hold", resource)
unless { resource.on_hold };

// Each instalment has a hold and a version of its own, and the tool releases one.
@id("one-instalment") @reason("The invoice is paid in instalments. Release those in Tryton.")
forbid (principal, action == Action::"release_hold", resource)
when { resource.instalments > 1 };
