"""Our own retriever, and the date filter for a retriever or index of the user's."""

# ruff: noqa: SLF001 (_VectorSearch reads the private settings of a VectorIndexRetriever)

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Unpack

from llama_index.core import VectorStoreIndex
from llama_index.core.callbacks import CallbackManager
from llama_index.core.indices.base import BaseIndex
from llama_index.core.indices.query.embedding_utils import get_top_k_mmr_embeddings
from llama_index.core.retrievers import BaseRetriever, VectorIndexRetriever
from llama_index.core.schema import MetadataMode, NodeWithScore, QueryBundle, TextNode
from llama_index.core.settings import Settings
from llama_index.core.utils import get_tokenizer
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryMode

from backsearch import BackSearchClient, ConfigurationError, Cutoff
from backsearch._pinning.documents import DateFilterOptions
from backsearch._support.options import Recency
from backsearch.tools import ClientArguments, DateFilter, Passage, Retriever
from llama_index_backsearch._tools import one_k

_SHOWN_TO_THE_MODEL = ("crawl_date", "title", "url")
# Splitters repeat the shown metadata in every chunk; this leaves a 128-token chunk room for text.
_MAX_METADATA_TOKENS = 76

_Store = BaseRetriever | BaseIndex[Any] | BasePydanticVectorStore


class _SearchOptions(ClientArguments, Recency, total=False):
    auto_recency: bool


class BackSearchRetriever(BaseRetriever):
    """Nodes as they were at the cutoff.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from llama_index_backsearch import BackSearchRetriever

        retriever = BackSearchRetriever(client=BackSearchClient(archive=sample_archive()), passages=2)
        with as_of("2026-01-15"):
            print(retriever.retrieve("rate decision")[0].metadata)
        ```

    Args:
        similarity_top_k: LlamaIndex's name for `k`.
        callback_manager: Default: the one in `Settings`.
        **options: The arguments of `backsearch.tools.Retriever`, such as `client`, `k` and `passages`.
    """

    def __init__(
        self,
        *,
        k: int | None = None,
        similarity_top_k: int | None = None,
        full_text: bool = False,
        passages: int | None = None,
        callback_manager: CallbackManager | None = None,
        **options: Unpack[_SearchOptions],
    ) -> None:
        super().__init__(callback_manager or Settings.callback_manager)
        k = one_k(k, similarity_top_k)
        self._core = Retriever(
            k=Retriever.k if k is None else k, full_text=full_text, passages=passages, **options
        )

    @property
    def client(self) -> BackSearchClient:
        """The client that the retriever calls."""
        assert self._core.client is not None
        return self._core.client

    @property
    def similarity_top_k(self) -> int:
        """How many hits to ask for."""
        return self._core.k

    @similarity_top_k.setter
    def similarity_top_k(self, k: int) -> None:
        self._core = replace(self._core, k=k)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, self._core.retrieve(query_bundle.query_str)))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_node, await self._core.aretrieve(query_bundle.query_str)))


def _node(passage: Passage) -> NodeWithScore:
    shown, tokens = set(), 0
    for key in _SHOWN_TO_THE_MODEL:
        size = len(get_tokenizer()(f"{key}: {passage.metadata[key]}\n"))
        if tokens + size <= _MAX_METADATA_TOKENS:
            shown.add(key)
            tokens += size
    node = TextNode(
        id_=passage.id,
        text=passage.text,
        metadata=passage.metadata,
        excluded_llm_metadata_keys=[key for key in passage.metadata if key not in shown],
        excluded_embed_metadata_keys=[key for key in passage.metadata if key not in shown & {"title"}],
    )
    return NodeWithScore(node=node, score=passage.score)


class AsOfFilterRetriever(BaseRetriever):
    """Your own index behind the cutoff: the best nodes that were in force then.

    Later, undated, replaced and withdrawn nodes are left out. Later dates in metadata are hidden.

    Example:
        ```python
        from llama_index.core import Document, MockEmbedding, VectorStoreIndex

        from backsearch import as_of
        from llama_index_backsearch import AsOfFilterRetriever

        limits = {"2021-03-01": "$100 a night.", "2022-01-10": "$150 a night.", "2023-06-01": "$180 a night."}
        docs = [Document(text=text, metadata={"file": "hotels", "date": day}) for day, text in limits.items()]
        index = VectorStoreIndex.from_documents(docs, embed_model=MockEmbedding(embed_dim=8))
        retriever = AsOfFilterRetriever(retriever=index, date_key="date", version_key="file", versions=docs)
        with as_of("2022-09-01"):
            print(retriever.retrieve("hotel limit"))  # only "$150 a night."
        ```

    Args:
        retriever: An index, a vector store or a retriever, or a function of the cutoff that returns one, so
            that the store filters first. Only a vector index, or its own retriever, can be asked for more.
        similarity_top_k: LlamaIndex's name for `k`.
        callback_manager: Default: the one in `Settings`.
        **options: The arguments of `backsearch.tools.DateFilter`, such as `date_key` and `versions`.
    """

    def __init__(
        self,
        *,
        retriever: _Store | Callable[[Cutoff], _Store],
        similarity_top_k: int | None = None,
        callback_manager: CallbackManager | None = None,
        **options: Unpack[DateFilterOptions],
    ) -> None:
        super().__init__(callback_manager or Settings.callback_manager)
        if not callable(retriever):
            _as_retriever(retriever)
        options["k"] = one_k(options.get("k"), similarity_top_k)
        self._retriever = retriever
        self._filter = DateFilter(**options)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        with self._filter.start(query_bundle.query_str, _read_node) as retrieval:
            inner = self._inner(retrieval.cutoff)
            if not isinstance(inner, VectorIndexRetriever):
                retrieval.sift(inner.retrieve(query_bundle))
                return retrieval.serve(_hiding)
            search, query = _VectorSearch(inner, retrieval.k), copy(query_bundle)
            if search.must_embed(query):
                query.embedding = search.model.get_agg_embedding_from_queries(query.embedding_strs)
            for size in retrieval.sizes(search.wanted, drops_duplicates=True):
                retrieval.sift(search.retriever_for(size).retrieve(query))
            if search.is_mmr and (texts := _embedded_texts(retrieval.kept)):
                retrieval.choose(search.diverse(query, search.model.get_text_embedding_batch(texts)))
            return retrieval.serve(_hiding)

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        with self._filter.start(query_bundle.query_str, _read_node) as retrieval:
            inner = self._inner(retrieval.cutoff)
            if not isinstance(inner, VectorIndexRetriever):
                retrieval.sift(await inner.aretrieve(query_bundle))
                return retrieval.serve(_hiding)
            search, query = _VectorSearch(inner, retrieval.k), copy(query_bundle)
            if search.must_embed(query):
                query.embedding = await search.model.aget_agg_embedding_from_queries(query.embedding_strs)
            for size in retrieval.sizes(search.wanted, drops_duplicates=True):
                retrieval.sift(await search.retriever_for(size).aretrieve(query))
            if search.is_mmr and (texts := _embedded_texts(retrieval.kept)):
                retrieval.choose(search.diverse(query, await search.model.aget_text_embedding_batch(texts)))
            return retrieval.serve(_hiding)

    def _inner(self, cutoff: Cutoff) -> BaseRetriever:
        given = self._retriever
        return _as_retriever(
            given(cutoff) if callable(given) and not isinstance(given, BaseRetriever) else given
        )


def _as_retriever(given: object) -> BaseRetriever:
    if isinstance(given, BasePydanticVectorStore) and given.stores_text:
        given = VectorStoreIndex.from_vector_store(given)
    if isinstance(given, BaseIndex):
        return given.as_retriever()  # at each query, since a retriever does not see nodes inserted later
    if not isinstance(given, BaseRetriever):
        raise ConfigurationError(
            "retriever must be an index, a retriever, a vector store that holds the nodes' text, or a "
            f"function of the cutoff that returns one, not {type(given).__name__}."
        )
    return given


def _read_node(found: NodeWithScore) -> tuple[str, dict[str, Any]]:
    return found.node.get_content(), found.node.metadata


def _embedded_texts(nodes: list[NodeWithScore]) -> list[str]:
    return [found.node.get_content(MetadataMode.EMBED) for found in nodes]


def _hiding(found: NodeWithScore, keys: list[str]) -> NodeWithScore:
    """Rerankers read the metadata that is meant for embedding, so the keys are hidden there too."""
    lists = ("excluded_llm_metadata_keys", "excluded_embed_metadata_keys")
    node = found.node.model_copy(update={name: [*getattr(found.node, name), *keys] for name in lists})
    return NodeWithScore(node=node, score=found.score)


class _VectorSearch:
    """One query of a vector index's retriever, which can be asked again for more."""

    def __init__(self, retriever: VectorIndexRetriever, k: int | None) -> None:
        self._retriever = retriever = copy(retriever)
        self.model = retriever._embed_model
        self._k = self.wanted = k or retriever._hybrid_top_k or retriever.similarity_top_k
        # The store's own MMR would pass over the version in force, as too like one that is not. So MMR is
        # applied here, to the candidates in force.
        self.is_mmr = retriever._vector_store_query_mode == VectorStoreQueryMode.MMR
        if self.is_mmr:
            retriever._vector_store_query_mode = VectorStoreQueryMode.DEFAULT
            retriever._kwargs = options = dict(retriever._kwargs)
            self._threshold = options.pop("mmr_threshold", None)
            factor = options.pop("mmr_prefetch_factor", 4)
            self.wanted = max(self._k, int(options.pop("mmr_prefetch_k", None) or self._k * factor))

    def must_embed(self, query: QueryBundle) -> bool:
        return query.embedding is None and bool(query.embedding_strs) and self._retriever._needs_embedding()

    def retriever_for(self, size: int) -> VectorIndexRetriever:
        retriever = copy(self._retriever)
        retriever.similarity_top_k = size
        retriever._sparse_top_k = retriever._sparse_top_k and max(retriever._sparse_top_k, size)
        retriever._hybrid_top_k = retriever._hybrid_top_k and size
        return retriever

    def diverse(self, query: QueryBundle, candidates: list[list[float]]) -> list[int]:
        _, positions = get_top_k_mmr_embeddings(
            query.embedding or [], candidates, similarity_top_k=self._k, mmr_threshold=self._threshold
        )
        return positions
