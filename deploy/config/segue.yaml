store: postgresql://segue:${POSTGRES_PASSWORD}@postgres/segue
redis: redis://redis
routes:
  smart: {model: anthropic/claude-sonnet-5-6, fallbacks: [cheap]}
  cheap: deepseek/deepseek-flash
