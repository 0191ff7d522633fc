"""The time-frozen retriever, and the filter for a retriever of the user's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import tzinfo
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever, RetrieverLike
from langchain_core.runnables import Runnable, RunnableConfig, patch_config
from pydantic import SkipValidation

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch.tools import DateFilter, Passage, Retriever, guard
from langchain_backsearch._options import (
    STRICT,
    ClientOptions,
    RecencyOptions,
    dates_in_force,
    marked_built_in,
)

T = TypeVar("T")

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


class _ConfigAware(RecencyOptions, BaseRetriever):
    model_config = STRICT

    def model_post_init(self, context: Any, /) -> None:
        self.metadata = marked_built_in(self.metadata)

    def _for_call(self, core: type[T]) -> T:
        with guard(any_error=True):  # an option may have been assigned a bad value
            return self._core_object(core)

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


class BackSearchRetriever(ClientOptions, _ConfigAware):
    """Documents as they were at the cutoff. `invoke` also takes `k=` and `as_of=`.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from langchain_backsearch import BackSearchRetriever

        retriever = BackSearchRetriever(client=BackSearchClient(archive=sample_archive()), passages=2)
        with as_of("2026-01-15"):
            print(retriever.invoke("rate decision")[0].metadata)
        ```

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the retriever's own, or a function that returns one at each call.
        k: How many hits to ask for.
        allowed_domains: The only sites to search, subdomains included.
        blocked_domains: Sites to leave out.
        full_text: Return each hit's whole page instead of its snippet.
        passages: Return up to this many passages of each hit's page, those that best match the query.
        max_age_days: Find only documents this recent at the cutoff.
        half_life_days: Prefer recent documents: a score is halved for each such period of age.
    """

    k: SkipValidation[int] = Retriever.k
    full_text: bool = False
    passages: SkipValidation[int | None] = None

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        self.client = self._core_object(Retriever).client

    def _get_relevant_documents(
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        k: int | None = None,
        verbose: bool = False,
    ) -> list[Document]:
        _, dates = _invocation.get()
        return list(map(_document, self._for_call(Retriever).retrieve(query, *dates, k=k)))

    async def _aget_relevant_documents(
        self,
        query: str,
        *,
        run_manager: AsyncCallbackManagerForRetrieverRun,
        k: int | None = None,
        verbose: bool = False,
    ) -> list[Document]:
        _, dates = _invocation.get()
        return list(map(_document, await self._for_call(Retriever).aretrieve(query, *dates, k=k)))


def _document(passage: Passage) -> Document:
    return Document(passage.text, id=passage.id, metadata={**passage.metadata, "score": passage.score})


class AsOfFilterRetriever(_ConfigAware):
    """Your own retriever behind the cutoff: later and undated documents are dropped.

    Example:
        ```python
        from langchain_core.embeddings import DeterministicFakeEmbedding
        from langchain_core.vectorstores import InMemoryVectorStore

        from backsearch import as_of
        from langchain_backsearch import AsOfFilterRetriever

        store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
        store.add_texts(["Held.", "Cut."], [{"date": "2026-01-10"}, {"date": "2026-03-10"}])
        retriever = AsOfFilterRetriever(retriever=store.as_retriever(), date_key="date")
        with as_of("2026-01-15"):
            print(retriever.invoke("rates"))  # only "Held."
        ```

    Args:
        retriever: A retriever, or a function of the cutoff that returns one, so that the store filters first.
        date_key: The metadata key that says when a document became known.
        as_of: A date of the retriever's own, or a function that returns one at each call.
        tz: The time zone of dates that have no offset.
        version_key: The metadata key that a document's revisions share, such as `"url"`. Only the latest
            retrieved revision by the cutoff is kept, with all of its chunks.
        max_age_days: Keep only documents this recent at the cutoff.
        half_life_days: Move recent documents up: a document's weight is halved for each such period of age.
    """

    retriever: SkipValidation[RetrieverLike | Callable[[Cutoff], RetrieverLike]]
    date_key: str = DateFilter.date_key
    tz: SkipValidation[str | tzinfo | None] = DateFilter.tz
    version_key: str | None = None

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        self._core_object(DateFilter)
        if not (isinstance(self.retriever, Runnable) or callable(self.retriever)):
            raise ConfigurationError(
                "retriever must be a retriever, such as store.as_retriever(), or a function."
            )

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        (config, dates), date_filter = _invocation.get(), self._for_call(DateFilter)
        with date_filter.pinned(*dates, query=query) as cutoff:
            found = self._inner(cutoff).invoke(
                query, patch_config(config, callbacks=run_manager.get_child()), **kwargs
            )
            return date_filter.keep(found, _read_document, cutoff, query)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        (config, dates), date_filter = _invocation.get(), self._for_call(DateFilter)
        with date_filter.pinned(*dates, query=query) as cutoff:
            found = await self._inner(cutoff).ainvoke(
                query, patch_config(config, callbacks=run_manager.get_child()), **kwargs
            )
            return date_filter.keep(found, _read_document, cutoff, query)

    def _inner(self, cutoff: Cutoff) -> RetrieverLike:
        return self.retriever if isinstance(self.retriever, Runnable) else self.retriever(cutoff)


def _read_document(document: Document) -> tuple[str, dict[str, Any]]:
    return document.page_content, document.metadata
