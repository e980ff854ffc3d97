# Each principal, and the prefixes of the topics that it may use. Anyone else may use none.
alice: [orders., shared.]
CN=billing,O=Example: [invoices.]
admin: ["*"]
