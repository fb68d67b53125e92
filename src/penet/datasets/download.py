"""Fetching a published zip archive into the user's cache, once, and from where an earlier try stopped."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path

import requests
from filelock import FileLock
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from penet.core import cache
from penet.core.errors import UserError, cause_of
from penet.core.terminal import console

LARGEST = 20 << 30  # bytes, unpacked
TRIES = 3


def fetch_archive(url: str, notice: str) -> Path:
    """The folder that it was unpacked into. `notice` names its makers and licence."""
    home, name = url.rsplit("/", 1)
    folder = cache.folder() / "datasets" / hashlib.sha256(home.encode()).hexdigest()[:8] / name.removesuffix(".zip")
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # other ranks wait here
        if not folder.is_dir():
            console.print(f"{notice}\nDownloading {url} into {folder}")
            _download(url, part := folder.with_suffix(".part"))
            _unpack(url, part, folder)
    return folder


def _download(url: str, part: Path) -> None:
    for tries_left in reversed(range(TRIES)):
        try:
            return _continue(url, part)
        except requests.RequestException as error:
            if not tries_left:
                raise UserError(
                    f"{url} could not be downloaded ({type(error).__name__}: {cause_of(error)[:100]}). "
                    "Run the command again to resume, or unpack the archive yourself and give data.root=DIR."
                ) from error


def _continue(url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    headers = {"Range": f"bytes={have}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=30) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return  # it is all here
        response.raise_for_status()
        have = have if response.status_code == requests.codes.partial_content else 0
        total = have + int(response.headers.get("Content-Length", 0))
        bar = Progress(BarColumn(), DownloadColumn(), TimeRemainingColumn(), console=console)
        with bar, part.open("ab" if have else "wb") as file:
            task = bar.add_task("", total=total or None, completed=have)
            for chunk in response.iter_content(1 << 14):
                bar.advance(task, file.write(chunk))


def _unpack(url: str, part: Path, folder: Path) -> None:
    scratch = folder.with_name(f".{folder.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        with zipfile.ZipFile(part) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST:
                raise zipfile.BadZipFile(f"it unpacks to more than {LARGEST >> 30} GB")
            archive.extractall(scratch)  # which keeps every member inside `scratch`
    except (zipfile.BadZipFile, zlib.error) as error:
        part.unlink()
        raise UserError(f"{url} is not a sound archive: {cause_of(error)}. Try again, or check data.url.") from error
    scratch.rename(folder)
    part.unlink()
