from fsodcg.cli import main

raise SystemExit(main())
