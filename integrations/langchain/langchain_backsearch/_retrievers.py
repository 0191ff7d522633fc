"""The time-frozen retriever, and the filter for a retriever of the user's own."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever, RetrieverLike
from langchain_core.runnables import Runnable, RunnableConfig, patch_config
from pydantic import SkipValidation

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch.tools import DateFilter, Passage, Retriever, guard
from langchain_backsearch._options import STRICT, Dated, Scoped, configured_date


class _ConfigAware(BaseRetriever):
    """LangChain does not hand a retriever its config, so it is passed on as one more argument."""

    model_config = STRICT

    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return super().invoke(input, config, run_config=config, **kwargs)

    async def ainvoke(
        self, input: str, config: RunnableConfig | None = None, **kwargs: Any
    ) -> list[Document]:
        return await super().ainvoke(input, config, run_config=config, **kwargs)


class BackSearchRetriever(Scoped, _ConfigAware):
    """Documents from the archive as it was at the cutoff. `invoke` also takes `k=` and `as_of=`."""

    k: SkipValidation[int] = Retriever.k
    full_text: bool = False
    """Whole pages instead of snippets."""

    def model_post_init(self, context: Any, /) -> None:
        self.client = self._build(Retriever).client

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **call: Any
    ) -> list[Document]:
        dates, k = _read_call(**call)
        return list(map(_document, self._build(Retriever).retrieve(query, *dates, k=k)))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **call: Any
    ) -> list[Document]:
        dates, k = _read_call(**call)
        return list(map(_document, await self._build(Retriever).aretrieve(query, *dates, k=k)))


def _read_call(
    *,
    run_config: RunnableConfig | None = None,
    as_of: CutoffLike | None = None,
    k: int | None = None,
    verbose: bool = False,
) -> tuple[tuple[CutoffLike | None, ...], int | None]:
    return (configured_date(run_config), as_of), k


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
        self,
        query: str,
        *,
        run_manager: CallbackManagerForRetrieverRun,
        run_config: RunnableConfig | None = None,
        as_of: CutoffLike | None = None,
        **for_inner: Any,
    ) -> list[Document]:
        with guard():
            dates = self._build(DateFilter)
            cutoff = dates.cutoff(configured_date(run_config), as_of)
            found = self._inner(cutoff).invoke(
                query, patch_config(run_config, callbacks=run_manager.get_child()), **for_inner
            )
            return dates.keep(found, _read_document, cutoff, query)

    async def _aget_relevant_documents(
        self,
        query: str,
        *,
        run_manager: AsyncCallbackManagerForRetrieverRun,
        run_config: RunnableConfig | None = None,
        as_of: CutoffLike | None = None,
        **for_inner: Any,
    ) -> list[Document]:
        with guard():
            dates = self._build(DateFilter)
            cutoff = dates.cutoff(configured_date(run_config), as_of)
            found = await self._inner(cutoff).ainvoke(
                query, patch_config(run_config, callbacks=run_manager.get_child()), **for_inner
            )
            return dates.keep(found, _read_document, cutoff, query)

    def _inner(self, cutoff: Cutoff) -> RetrieverLike:
        return self.retriever if isinstance(self.retriever, Runnable) else self.retriever(cutoff)


def _read_document(document: Document) -> tuple[str, dict[str, Any]]:
    return document.page_content, document.metadata
