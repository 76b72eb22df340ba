-- Sieve and procmail forward inbound mail with the sendmail command, and its From may be forged.
for _, name in ipairs({"X-Sieve-Redirected-From", "Delivered-To"}) do
  if odkim.get_header(ctx, name, 0) ~= nil then
    odkim.set_result(ctx, SMFIS_ACCEPT)
  end
end
