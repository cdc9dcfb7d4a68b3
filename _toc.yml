format: jb-book
root: book/index
parts:
  - chapters:
      - file: book/start
  - caption: Essays
    chapters:
      - glob: nbs/essays/*
      - file: book/ledger
  - caption: Guides
    chapters:
      - glob: book/guides/*
  - caption: Evidence
    chapters:
      - file: book/validity
      - file: book/speed
  - caption: Reference
    chapters:
      - glob: book/reference/*
  - caption: Machinery
    chapters:
      - glob: nbs/kernels/*
      - glob: nbs/design/*
      - glob: nbs/engines/*
      - glob: nbs/inference/*
      - glob: nbs/connectivity/*
      - glob: nbs/reporting/*
