"""Marks for a batch that lies in Arrow's memory: each rule gives the positions of its rows, and nothing is copied.

A rule that the kernels don't cover runs as SQL, as in `Marks`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from python_gate import sql
from python_gate.batch import ROW
from python_gate.engine import kernels
from python_gate.engine.kernels import Unsupported
from python_gate.engine.marks import Marks, Record, Subject
from python_gate.engine.probe import SAMPLE, Probe
from python_gate.engine.session import SORT_FROM, Session, SqlError, repeated

_THREADS_FROM = 20_000
_SLICE = 250_000
_PARENTS = 1_000_000  # more than this, and than the batch has rows, stay in DuckDB
_NONE = np.empty(0, "int64")
_COMPILED: dict[tuple[str, Any], kernels.Kernel | bool] = {}


class ArrowMarks(Marks):
    """The row at position `n` has the number `n + 1`."""

    def __init__(self, db: Session, subject: Subject, probes: Sequence[Probe]) -> None:
        super().__init__(db, subject, probes)
        self.table = subject.arrow
        self.arrays = dict(zip(self.table.column_names, self.table.columns, strict=True))
        self.types = {name.lower(): array.type for name, array in self.arrays.items()}
        self.columns = {name.lower(): kernels.computable(array) for name, array in self.arrays.items()}
        self.positions: dict[Probe, Any] = dict.fromkeys(probes, _NONE)
        self._jobs: list[tuple[Probe, Callable[[], Any]]] = []  # each gives positions, once they are ready
        self._pool = ThreadPoolExecutor(os.cpu_count()) if subject.size >= _THREADS_FROM else None
        self._read: set[tuple[Probe, str]] = set()

    def _kernel(self, *predicates: str | None) -> kernels.Kernel | bool:
        if not any(predicates):
            return True
        text = sql.all_of(predicates)
        key = (text, tuple(self.types.get(word) for word in sql.words(text)))
        if any(isinstance(kind, pa.BaseExtensionType) for kind in key[1]):
            raise Unsupported
        if key not in _COMPILED:
            try:
                _COMPILED[key] = kernels.compiled(kernels.parse(self.db, text), self.types)
            except KeyError:  # another version of DuckDB shapes this node differently
                raise Unsupported from None
        return _COMPILED[key]

    def _exact(self, expressions: Sequence[str]) -> list[str]:
        names = [kernels.column(kernels.parse(self.db, text), self.types) for text in expressions]
        if not all(kernels.family(self.types[name]) for name in names):
            raise Unsupported
        return names

    def _start(self, probe: Probe, job: Callable[..., Any], *arguments: Any) -> None:
        """A thread waits for the interpreter after each kernel, which only long ones repay."""
        is_long = self.subject.size > _SLICE or "regexp_full_match" in probe.rule.words()
        result = self._pool.submit(job, *arguments).result if self._pool and is_long else partial(job, *arguments)
        self._jobs.append((probe, result))

    def mark_failing(self, probe: Probe, fails: str) -> None:
        try:
            kernel = self._kernel(probe.test.where, probe.spared, fails)
        except Unsupported:
            self.add(probe, self.alone(probe, fails))
            return
        size, step = self.subject.size, _SLICE  # threads share a rule slice by slice
        wanted = self.columns.keys() & {*probe.rule.words(probe.test.where), *sql.words(probe.spared or "")}
        for start in range(0, size, step):
            sliced = (
                {name: self.columns[name][start : start + step] for name in wanted} if size > step else self.columns
            )
            self._start(probe, _true_at, kernel, sliced, start, min(step, size - start))

    def mark_repeats(self, probe: Probe) -> None:
        try:
            names, among = self._exact(probe.rule.key), self._kernel(probe.test.where, probe.spared, probe.rule.among)
        except Unsupported:
            return super().mark_repeats(probe)
        hashes = None
        if self.subject.size >= SORT_FROM:
            listed = ", ".join(probe.rule.key)
            hashes = self.db.arrow(f"select {ROW}, hash({listed}) from {self.subject.relation}")
        self._start(probe, self._repeats, names, among, hashes)

    def _repeats(self, names: list[str], among: kernels.Kernel | bool, hashes: Any) -> Any:
        at = np.arange(self.subject.size) if hashes is None else _suspects(*hashes.columns)
        columns = self.columns if hashes is None else _Taken(self.columns, at)
        if not len(at):
            return at
        kept = _true_at(among, columns, 0, len(at))
        groups = kernels.groups([columns[name] for name in names])[kept]
        return at[kept[np.bincount(groups)[groups] > 1]]

    def mark_orphans(self, probe: Probe, parents: str) -> None:
        most = max(_PARENTS, self.subject.size)
        try:
            [name] = self._exact([str(probe.rule.child)])
            among = self._kernel(probe.test.where, probe.spared, probe.rule.among)
            values = self.db.arrow(f"{parents} limit {most + 1}")[0]
        except (Unsupported, SqlError):
            return super().mark_orphans(probe, parents)
        if len(values) > most or kernels.family(values.type) != kernels.family(self.types[name]) or not callable(among):
            return super().mark_orphans(probe, parents)

        def orphans(columns: kernels.Columns) -> Any:
            return pc.and_not(among(columns), kernels.is_in(columns[name], values))

        self._start(probe, _true_at, orphans, self.columns, 0, self.subject.size)

    def scan(self) -> None:
        parts: dict[Probe, list[Any]] = {probe: [self.positions[probe]] for probe in self.probes}
        for probe, job in self._jobs:
            parts[probe].append(job())
        self._jobs = []
        if self._pool:
            self._pool.shutdown(wait=False)
        for probe in self.probes:
            for hits in (hits for hits in probe.hits if (probe, hits) not in self._read):
                self._read.add((probe, hits))
                parts[probe].append(self.db.arrow(f"select {ROW} - 1 from {hits}")[0].to_numpy())
            self.positions[probe] = at = _NONE if probe.raised else _union(parts[probe])
            probe.failing_rows, probe.first_rows = len(at), (at[:SAMPLE] + 1).tolist()
            probe.failures = self._distinct(probe) if probe.rule.per and len(at) > 1 else len(at)
        self._judge_all()

    def _distinct(self, probe: Probe) -> int:
        try:
            taken = _Taken(self.columns, self.positions[probe])
            return int(kernels.groups([taken[name] for name in self._exact(probe.rule.per)]).max()) + 1
        except Unsupported:
            return int(
                self.db.rows(f"select count(distinct row({', '.join(probe.rule.per)})) from {self.failing(probe)}")[0][
                    0
                ]
            )

    def _any(self, probes: Sequence[Probe]) -> Any:
        return _union([self.positions[probe] for probe in probes])

    def count(self, probes: Sequence[Probe]) -> int:
        return len(self._any(probes))

    def numbers(self, probes: Sequence[Probe]) -> str | None:
        at = self._any(probes)
        return self.db.keep_numbers(at + 1) if len(at) else None

    def rest(self, probes: Sequence[Probe]) -> str:
        """A flag beside the columns costs DuckDB far less than a join with the numbers."""
        at, subject = self._any(probes), self.subject
        if not len(at) or subject.arrow_name not in sql.words(subject.relation):
            return super().rest(probes)
        stays = np.ones(subject.size, bool)
        stays[at] = False
        flagged = self.db.register(self.table.append_column("_dq_stays", pa.array(stays)))
        return subject.relation.replace(subject.arrow_name, f"(select * from {flagged} where _dq_stays)")

    def failing(self, probe: Probe) -> str:
        numbers, subject = self.numbers([probe]), self.subject
        return f"{subject.relation} {subject.alias} where {f'{ROW} in (from {numbers})' if numbers else 'false'}"

    def flagged(self, probes: Sequence[Probe]) -> str:
        at = self._any(probes)
        taken = _Taken(self.arrays, at)
        flags = {self.flag(probe): np.isin(at, self.positions[probe], assume_unique=True) for probe in probes}
        return self.db.register(pa.table({**{name: taken[name] for name in self.table.column_names}, **flags}))

    def records(self, numbers: Sequence[int], columns: Sequence[str]) -> list[Record]:
        taken, raw = _Taken(self.arrays, np.array(numbers) - 1), [self.subject.raw[c][1] for c in columns]
        try:
            texts = [
                pc.cast(taken[name], pa.string()).to_pylist() if name in self.arrays else [None] * len(numbers)
                for name in raw
            ]
        except pa.ArrowException:  # Arrow has no text for this type
            return super().records(numbers, columns)
        return [
            (f"row {number}", dict(zip(columns, values, strict=True)))
            for number, *values in zip(numbers, *texts, strict=True)
        ]


class _Taken(dict[str, Any]):
    """Columns at rising positions, each taken when first asked for. Arrow's own `take` would join all chunks first."""

    def __init__(self, columns: kernels.Columns, at: Any) -> None:
        self.columns, self.at, self.indices = columns, at, pa.array(at)

    def __missing__(self, name: str) -> Any:
        array = self.columns[name]
        if array.num_chunks == 1:
            self[name] = array.take(self.indices)
        else:
            starts = np.cumsum([0, *map(len, array.chunks)])
            cuts = np.searchsorted(self.at, starts)
            parts = [
                chunk.take(self.at[cuts[i] : cuts[i + 1]] - starts[i])
                for i, chunk in enumerate(array.chunks)
                if cuts[i] < cuts[i + 1]
            ]
            self[name] = pa.chunked_array(parts, array.type)
        return self[name]


def _suspects(numbers: Any, hashes: Any) -> Any:
    """The positions of all rows whose hash repeats, and of a few more. Half a hash sorts twice as fast."""
    halves = np.concatenate([chunk.to_numpy() for chunk in hashes.chunks], dtype="uint32", casting="unsafe")
    twice = repeated(halves.copy())
    if not len(twice):
        return _NONE
    sieve = np.zeros(min(256 << len(twice).bit_length(), 2**28), bool)
    sieve[twice & (len(sieve) - 1)] = True
    halves &= len(sieve) - 1
    return np.sort(numbers.filter(pa.array(sieve[halves])).to_numpy()) - 1


def _true_at(kernel: kernels.Kernel | bool, columns: kernels.Columns, start: int, size: int) -> Any:
    if isinstance(kernel, bool) or not size:  # older pyarrow crashes on an array with no chunks
        return np.arange(start, start + size * bool(kernel))
    return pc.indices_nonzero(kernel(columns)).to_numpy().view("int64") + start


def _union(parts: list[Any]) -> Any:
    """Sorted, and each once."""
    filled = [part for part in parts if len(part)]
    joined = np.sort(np.concatenate(filled), kind="stable") if filled else _NONE
    return joined[np.diff(joined, prepend=-1) > 0] if len(filled) > 1 else joined
