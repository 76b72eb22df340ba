-- Sieve redirects inbound mail with the sendmail command, and its From may be forged.
if odkim.get_header(ctx, "X-Sieve-Redirected-From", 0) ~= nil then
  odkim.set_result(ctx, SMFIS_ACCEPT)
end
