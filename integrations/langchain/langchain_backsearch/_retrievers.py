"""Our own retriever, and the date filter for a retriever or vector store of the user's."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from datetime import tzinfo
from typing import Any, TypeVar

from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever, RetrieverLike
from langchain_core.runnables import Runnable, RunnableConfig, patch_config
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever
from langchain_core.vectorstores.utils import maximal_marginal_relevance
from pydantic import Field, SkipValidation

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch._pinning.dating import DateKey
from backsearch.tools import DateFilter, Passage, Retriever, guard
from langchain_backsearch._options import STRICT, ClientOptions, RecencyOptions, dates_in_force, with_pinning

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

    auto_recency: bool = True

    def model_post_init(self, context: Any, /) -> None:
        self.metadata = with_pinning(self.metadata, "built_in")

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

    It takes the arguments of `backsearch.tools.Retriever`, such as `client`, `k` and `passages`.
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
    """Your own store behind the cutoff: the best documents that were in force then.

    Later, undated, replaced and withdrawn documents are left out, and so is metadata with later dates.

    Example:
        ```python
        from langchain_core.embeddings import DeterministicFakeEmbedding
        from langchain_core.vectorstores import InMemoryVectorStore

        from backsearch import as_of
        from langchain_backsearch import AsOfFilterRetriever

        versions = [{"source": "hotels", "date": day} for day in ("2021-03-01", "2022-01-10", "2023-06-01")]
        store = InMemoryVectorStore(DeterministicFakeEmbedding(size=8))
        store.add_texts(["$100 a night.", "$150 a night.", "$180 a night."], versions)
        retriever = AsOfFilterRetriever(
            retriever=store, date_key="date", version_key="source", versions=versions
        )
        with as_of("2022-09-01"):
            print(retriever.invoke("hotel limit"))  # only "$150 a night."
        ```

    It takes the arguments of `backsearch.tools.DateFilter`, such as `date_key` and `versions`, and this one.

    Args:
        retriever: A vector store or a retriever, or a function of the cutoff that returns one, so that the
            store filters first. Only a vector store, or its own retriever, can be asked for more.
    """

    retriever: SkipValidation[VectorStore | RetrieverLike | Callable[[Cutoff], VectorStore | RetrieverLike]]
    date_key: SkipValidation[DateKey] = DateFilter.date_key
    versions: SkipValidation[Any] = Field(default=None, exclude=True, repr=False)
    version_key: SkipValidation[DateKey | None] = None
    k: SkipValidation[int | None] = None
    max_candidates: SkipValidation[int] = DateFilter.max_candidates
    tz: SkipValidation[str | tzinfo | None] = DateFilter.tz

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        if isinstance(self.versions, Iterator):
            self.versions = list(self.versions)  # the filter is built again if an option changes
        self._core_object(DateFilter)
        if not callable(self.retriever):
            _as_retriever(self.retriever)

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        config, dates = _invocation.get()
        config = patch_config(config, callbacks=run_manager.get_child())
        with self._for_call(DateFilter).start(query, _read_document, *dates, k=kwargs.get("k")) as retrieval:
            inner = self._inner(retrieval.cutoff)
            if not isinstance(inner, VectorStoreRetriever):
                retrieval.sift(inner.invoke(query, config, **kwargs))
                return retrieval.serve(_without)
            search = _VectorSearch(inner, retrieval.k, kwargs, self.max_candidates)
            for size in retrieval.sizes(search.wanted):
                retrieval.sift(search.retriever_for(size).invoke(query, config))
            texts = [each.page_content for each in retrieval.kept]
            if texts and (embeddings := search.mmr_embeddings):
                vector = embeddings.embed_query(query)
                retrieval.choose(search.diverse(vector, embeddings.embed_documents(texts)))
            return retrieval.serve(_without)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        config, dates = _invocation.get()
        config = patch_config(config, callbacks=run_manager.get_child())
        with self._for_call(DateFilter).start(query, _read_document, *dates, k=kwargs.get("k")) as retrieval:
            inner = self._inner(retrieval.cutoff)
            if not isinstance(inner, VectorStoreRetriever):
                retrieval.sift(await inner.ainvoke(query, config, **kwargs))
                return retrieval.serve(_without)
            search = _VectorSearch(inner, retrieval.k, kwargs, self.max_candidates)
            for size in retrieval.sizes(search.wanted):
                retrieval.sift(await search.retriever_for(size).ainvoke(query, config))
            texts = [each.page_content for each in retrieval.kept]
            if texts and (embeddings := search.mmr_embeddings):
                vector = await embeddings.aembed_query(query)
                retrieval.choose(search.diverse(vector, await embeddings.aembed_documents(texts)))
            return retrieval.serve(_without)

    def _inner(self, cutoff: Cutoff) -> RetrieverLike:
        given = self.retriever
        return _as_retriever(given(cutoff) if callable(given) and not isinstance(given, Runnable) else given)


def _as_retriever(given: object) -> RetrieverLike:
    if isinstance(given, VectorStore):
        return given.as_retriever()
    if not isinstance(given, Runnable):
        raise ConfigurationError(
            "retriever must be a vector store, a retriever, or a function of the cutoff that returns one, "
            f"not {type(given).__name__}."
        )
    return given


def _read_document(document: Document) -> tuple[str, dict[str, Any]]:
    return document.page_content, document.metadata


def _without(document: Document, keys: list[str]) -> Document:
    """A chain may put a whole document in its prompt, so the only way to hide a field is to remove it."""
    metadata = {key: value for key, value in document.metadata.items() if key not in keys}
    return document.model_copy(update={"metadata": metadata})


class _VectorSearch:
    """One query of a vector store's retriever, which can be asked again for more."""

    def __init__(
        self, retriever: VectorStoreRetriever, k: int | None, arguments: dict[str, Any], limit: int
    ) -> None:
        self._retriever = retriever
        self._store = store = _embedding_once(retriever.vectorstore)
        self._search_type = retriever.search_type
        self._limit = limit
        self._parameters = inspect.signature(store.similarity_search).parameters
        own_k = getattr(self._parameters.get("k"), "default", None)
        self._arguments = retriever.search_kwargs | arguments
        self._k = self.wanted = k or self._arguments.get("k") or (own_k if isinstance(own_k, int) else 4)
        # The store's own MMR would pass over the version in force, as too like one that is not. So MMR is
        # applied here, to the candidates in force.
        self.mmr_embeddings = store.embeddings if self._search_type == "mmr" else None
        if self.mmr_embeddings is not None:
            self._search_type = "similarity"
            self._lambda = self._arguments.pop("lambda_mult", 0.5)
            self.wanted = max(self._k, self._arguments.pop("fetch_k", 20))

    def retriever_for(self, size: int) -> VectorStoreRetriever:
        arguments = self._arguments | {"k": size}
        if "fetch_k" in self._parameters or "fetch_k" in arguments or self._search_type == "mmr":
            # FAISS applies a filter to its first fetch_k results, however many are asked for.
            depth = self._limit if arguments.get("filter") else 0
            arguments["fetch_k"] = max(size, depth, arguments.get("fetch_k") or 0)
        changes = {"vectorstore": self._store, "search_type": self._search_type, "search_kwargs": arguments}
        return self._retriever.model_copy(update=changes)

    def diverse(self, query: list[float], candidates: list[list[float]]) -> Sequence[int]:
        import numpy as np  # here, since langchain-core alone does not bring it

        return maximal_marginal_relevance(np.array(query), candidates, self._lambda, self._k)


def _embedding_once(store: VectorStore) -> VectorStore:
    """Return a shallow copy that embeds a query only once. Searching by vector would skip hybrid search."""
    if hasattr(store, "__del__"):
        return store  # deleting a copy would close the connection that the two share
    twin = copy(store)
    for name, value in vars(store).items():
        if isinstance(value, Embeddings):
            vars(twin)[name] = _RememberingEmbeddings(value)
    return twin


class _RememberingEmbeddings(Embeddings):
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._vectors: dict[str, list[float]] = {}

    def embed_query(self, text: str, **options: Any) -> list[float]:
        if text not in self._vectors:
            self._vectors[text] = self._embeddings.embed_query(text, **options)
        return self._vectors[text]

    async def aembed_query(self, text: str, **options: Any) -> list[float]:
        if text not in self._vectors:
            self._vectors[text] = await self._embeddings.aembed_query(text, **options)
        return self._vectors[text]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embeddings.embed_documents(texts)

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        return await self._embeddings.aembed_documents(texts)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._embeddings, name)
