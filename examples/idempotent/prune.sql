DELETE FROM handled WHERE handled_at < now() - interval '30 days';
