"""The `stochcal` command. Each subcommand imports what it needs, so that help is instant."""

import argparse
import json
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from stochcal import __doc__ as description
from stochcal import __version__
from stochcal.core.errors import StudyError


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    args = _parser().parse_args(words[:split])
    args.extra = words[split + 1 :]
    try:
        return args.action(args) or 0
    except (StudyError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stochcal", description=description)
    parser.add_argument("--version", action="version", version=f"stochcal {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    made = {}
    for action in (_init, _check, _run, _paper, _next, _rivals, _forget, _restore):
        name, text = action.__name__.lstrip("_"), action.__doc__
        made[name] = command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(action=action)
        if name not in ("init", "paper", "rivals"):
            command.add_argument("study", type=Path, metavar="STUDY.yaml")
        if name != "init":
            text = "where each study's folder goes (default: results)"
            command.add_argument(
                "--results", type=Path, default="results", metavar="DIR", help=text
            )
        if name in ("run", "paper", "next"):
            command.add_argument("--cores", type=_cores, metavar="N", help="or `all` (default: 1)")
            command.epilog = "Arguments after `--` go to Snakemake, such as `-- calibrate -n`."
    made["init"].add_argument("folder", type=Path, metavar="DIR")
    made["check"].add_argument(
        "--try", dest="try_one", action="store_true", help="make one run, and check its output"
    )
    made["rivals"].add_argument(
        "studies", type=Path, nargs="+", metavar="STUDY.yaml", help="or its results' folder"
    )
    made["rivals"].add_argument(
        "--output", type=Path, metavar="FILE.csv", help="write the table too"
    )
    made["forget"].add_argument("what", choices=["design", "failures", "runs"])
    return parser


def _cores(text: str) -> str:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"give a positive number or `all`, not {text!r}")
    return text


def _init(args: argparse.Namespace) -> None:
    """Write a small commented study that runs as it is."""
    import shlex

    files = [file for file in Path(__file__).with_name("starter").iterdir() if file.is_file()]
    for file in files:
        if (args.folder / file.name).exists():
            raise StudyError(f"{args.folder / file.name} already exists: choose another folder")
    args.folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, args.folder / file.name)
    print(f"next: stochcal run {shlex.quote(str(args.folder / 'study.yaml'))}")


def _check(args: argparse.Namespace) -> None:
    """Validate a study and count its runs."""
    from stochcal.study.load import load_study

    study = load_study(args.study)

    from stochcal.pipeline.check import check
    from stochcal.problem import Problem

    print(*check(Problem(study), args.study, _folder(args), args.try_one), sep="\n")
    print(f"{study.name} is ready to run")


def _run(args: argparse.Namespace) -> int:
    """Calibrate a study, and write its predictions and report."""
    if (folder := _folder(args)).name != args.study.stem:
        taken = args.results / args.study.stem
        print(f"{taken} is another study's: this one's results are in {folder}", flush=True)
    status, verdict = _launch(args, [args.study], "report.html"), folder / "verdict.json"
    for finding in json.loads(verdict.read_bytes())["findings"] if verdict.exists() else ():
        if finding["level"] == "failure" and not (status or {"-n", "--dry-run"} & {*args.extra}):
            raise StudyError(f"{finding['title']}. {finding['text']} {finding['advice']}")
    return status


def _paper(args: argparse.Namespace) -> int:
    """Run the studies of Pratola & Chkrebtii's paper."""
    return _launch(args, [], "report.html")


def _next(args: argparse.Namespace) -> int:
    """Write the next settings to run for an `ensemble` study."""
    return _launch(args, [args.study], "next.csv", "next")


def _rivals(args: argparse.Namespace) -> None:
    """Compare finished studies of the same observations."""
    from stochcal.api import rivals
    from stochcal.data.tables import write_csv

    each = (argparse.Namespace(study=study, results=args.results) for study in args.studies)
    table = rivals(*(own.study if own.study.is_dir() else _folder(own) for own in each))
    print(table.set_index("study").T.rename_axis(columns=None).round(2).to_string())
    if args.output:
        write_csv(table, args.output)


def _launch(args: argparse.Namespace, studies: list[Path], product: str, target: str = "") -> int:
    from stochcal.pipeline.launcher import launch

    status = launch(studies, args.results, args.cores, target, args.extra)
    if not status and not args.extra:
        print(f"up to date: {(_folder(args) if studies else args.results) / product}")
    return status


def _folder(args: argparse.Namespace) -> Path:
    from stochcal.pipeline.ownership import results_folder

    if not args.study.is_file():
        raise StudyError(f"{args.study}: no such study file")
    return results_folder(args.results, args.study)


def _forget(args: argparse.Namespace) -> None:
    """Have the next run redesign, retry the failed runs, or make all runs again."""
    from stochcal.pipeline.forget import forget

    print(forget(_folder(args), args.what))


def _restore(args: argparse.Namespace) -> None:
    """Undo the last `forget`."""
    from stochcal.pipeline.forget import restore

    print(restore(_folder(args)))
