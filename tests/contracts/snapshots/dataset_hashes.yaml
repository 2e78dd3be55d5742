example_hashes:
  319f8dabe0e08c69: 19fdf1758a603f81
  319f8dabe0e08c69-2: 19fdf1758a603f81
  650b47199f86d9ae: 693cd83ce1fc5453
  all-fields: 433b55fa1759486e
  d2e5edba028b7128: f223ed59b729f034
versions:
  csv: 9ca1f3d103865c9e
  inline: fd62358c81ff7c7b
