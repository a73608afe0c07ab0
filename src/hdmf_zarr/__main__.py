from hdmf_zarr.cli import main

raise SystemExit(main())
