"""The `c3dpo` command."""

from c3dpo.definition import TASK

main = TASK.main

if __name__ == "__main__":
    main()
