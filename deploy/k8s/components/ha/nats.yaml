- {op: replace, path: /spec/replicas, value: 3}
# nats-server parses a variable's value, hence the inner quotes.
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: NATS_ROUTE_0
    value: '"nats://routes:$(NATS_PASSWORD_ROUTES)@$(NATS_0_SERVICE_HOST):$(NATS_0_SERVICE_PORT)"'
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: NATS_ROUTE_1
    value: '"nats://routes:$(NATS_PASSWORD_ROUTES)@$(NATS_1_SERVICE_HOST):$(NATS_1_SERVICE_PORT)"'
- op: add
  path: /spec/template/spec/containers/0/env/-
  value:
    name: NATS_ROUTE_2
    value: '"nats://routes:$(NATS_PASSWORD_ROUTES)@$(NATS_2_SERVICE_HOST):$(NATS_2_SERVICE_PORT)"'
