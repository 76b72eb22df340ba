"""The administrator's rules at work. `milter.config.rule_files` reads them."""
