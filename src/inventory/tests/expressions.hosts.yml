web:
  hosts:
    a.example.com: {ip: 192.0.2.1}
    b: {ip: 192.0.2.2}
  vars:
    ports: [80, 443]
    labels: {zone: east}
    net: 10.233.0.0/18
    needs_missing: "{{ missing }}"
    own_name: "{{ inventory_hostname }}"
