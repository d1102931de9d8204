webhook:
  hosts: [abreast.abreast-system.svc]
