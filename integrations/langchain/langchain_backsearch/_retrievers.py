"""The time-frozen retriever, and the filter for a retriever of the user's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import tzinfo
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever, RetrieverLike
from langchain_core.runnables import Runnable, RunnableConfig, patch_config
from pydantic import SkipValidation

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch.tools import DateFilter, Passage, Retriever
from langchain_backsearch._options import STRICT, Dated, Scoped, dates_in_force

# LangChain hands a retriever no config, and drops extra arguments if a subclass does not name them.
_invocation: ContextVar[tuple[RunnableConfig | None, tuple[CutoffLike | None, ...]]] = ContextVar(
    "backsearch_invocation", default=(None, ())
)


@contextmanager
def _invoked(config: RunnableConfig | None, as_of: CutoffLike | None) -> Iterator[None]:
    token = _invocation.set((config, (*_invocation.get()[1], *dates_in_force(config), as_of)))
    try:
        yield
    finally:
        _invocation.reset(token)


class _ConfigAware(BaseRetriever):
    model_config = STRICT

    def invoke(
        self,
        input: str,
        config: RunnableConfig | None = None,
        *,
        as_of: CutoffLike | None = None,
        **kwargs: Any,
    ) -> list[Document]:
        with _invoked(config, as_of):
            return super().invoke(input, config, **kwargs)

    async def ainvoke(
        self,
        input: str,
        config: RunnableConfig | None = None,
        *,
        as_of: CutoffLike | None = None,
        **kwargs: Any,
    ) -> list[Document]:
        with _invoked(config, as_of):
            return await super().ainvoke(input, config, **kwargs)


class BackSearchRetriever(Scoped, _ConfigAware):
    """Documents from the archive as it was at the cutoff. `invoke` also takes `k=` and `as_of=`."""

    k: SkipValidation[int] = Retriever.k
    full_text: bool = False
    """Whole pages instead of snippets."""

    def model_post_init(self, context: Any, /) -> None:
        self.client = self._build(Retriever).client

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        k: int | None = None,
        verbose: bool = False,
    ) -> list[Document]:
        _, dates = _invocation.get()
        return list(map(_document, self._build(Retriever).retrieve(query, *dates, k=k)))

    async def _aget_relevant_documents(
        self,
        query: str,
        *,
        run_manager: AsyncCallbackManagerForRetrieverRun,
        k: int | None = None,
        verbose: bool = False,
    ) -> list[Document]:
        _, dates = _invocation.get()
        return list(map(_document, await self._build(Retriever).aretrieve(query, *dates, k=k)))


def _document(passage: Passage) -> Document:
    return Document(passage.text, id=passage.id, metadata={**passage.metadata, "score": passage.score})


class AsOfFilterRetriever(Dated, _ConfigAware):
    """Your own retriever behind the cutoff: later and undated documents are dropped."""

    retriever: SkipValidation[RetrieverLike | Callable[[Cutoff], RetrieverLike]]
    """A retriever, or a function of the cutoff that gives one, so that the store can filter first."""
    date_key: str = DateFilter.date_key
    tz: SkipValidation[str | tzinfo] = DateFilter.tz
    """The zone of dates that have no offset."""

    def model_post_init(self, context: Any, /) -> None:
        self._build(DateFilter)
        if not (isinstance(self.retriever, Runnable) or callable(self.retriever)):
            raise ConfigurationError(
                "retriever must be a retriever, such as store.as_retriever(), or a function."
            )

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        (config, dates), date_filter = _invocation.get(), self._build(DateFilter)
        with date_filter.pinned(*dates) as cutoff:
            found = self._inner(cutoff).invoke(
                query, patch_config(config, callbacks=run_manager.get_child()), **kwargs
            )
            return date_filter.keep(found, _read_document, cutoff, query)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        (config, dates), date_filter = _invocation.get(), self._build(DateFilter)
        with date_filter.pinned(*dates) as cutoff:
            found = await self._inner(cutoff).ainvoke(
                query, patch_config(config, callbacks=run_manager.get_child()), **kwargs
            )
            return date_filter.keep(found, _read_document, cutoff, query)

    def _inner(self, cutoff: Cutoff) -> RetrieverLike:
        return self.retriever if isinstance(self.retriever, Runnable) else self.retriever(cutoff)


def _read_document(document: Document) -> tuple[str, dict[str, Any]]:
    return document.page_content, document.metadata
