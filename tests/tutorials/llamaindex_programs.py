"""Programs in the shape of LlamaIndex's tutorials. Each takes a model and our client."""

from llama_index.core import (
    Document,
    PromptTemplate,
    SummaryIndex,
    VectorStoreIndex,
    get_response_synthesizer,
)
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine
from llama_index.core.evaluation import ContextRelevancyEvaluator, FaithfulnessEvaluator, RelevancyEvaluator
from llama_index.core.indices.query.query_transform import HyDEQueryTransform
from llama_index.core.objects import ObjectIndex
from llama_index.core.postprocessor import LongContextReorder
from llama_index.core.query_engine import (
    CitationQueryEngine,
    CustomQueryEngine,
    RetrieverQueryEngine,
    RouterQueryEngine,
    SubQuestionQueryEngine,
    TransformQueryEngine,
)
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.retrievers import BaseRetriever, QueryFusionRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.selectors import PydanticSingleSelector
from llama_index.core.tools import FunctionTool, QueryEngineTool, RetrieverTool
from llama_index.core.tools.tool_spec.load_and_search import LoadAndSearchToolSpec
from llama_index.core.workflow import StartEvent, StopEvent, Workflow, step

from llama_index_backsearch import BackSearchRetriever, BackSearchTool

QUESTION = "What did the bank decide?"


def _engine(llm, client):
    return RetrieverQueryEngine.from_args(
        BackSearchRetriever(client=client), llm, node_postprocessors=[LongContextReorder()]
    )


def _as_tool(engine):
    return QueryEngineTool.from_defaults(engine, name="news", description="Ask about the news.")


async def _ask(llm, *tools):
    return str(await FunctionAgent(tools=list(tools), llm=llm).run(QUESTION))


async def search_agent(llm, client):
    return await _ask(llm, BackSearchTool(client=client))


async def engine_in_a_function(llm, client):
    engine = _engine(llm, client)

    async def search_documents(query: str):
        """Ask about the news."""
        return str(await engine.aquery(query))

    return await _ask(llm, search_documents)


async def retriever_tool_with_fusion(llm, client):
    fusion = QueryFusionRetriever([BackSearchRetriever(client=client)], llm, num_queries=2)
    return await _ask(llm, RetrieverTool.from_defaults(fusion, description="The news."))


async def sub_agent_as_a_tool(llm, client):
    researcher = FunctionAgent(
        tools=[BackSearchTool(client=client)], llm=llm, system_prompt="You look things up."
    )

    async def research(request: str):
        """Ask the researcher."""
        return str(await researcher.run(user_msg=request))

    return await _ask(llm, research)


async def hand_off_between_agents(llm, client):
    desk = FunctionAgent(name="desk", description="Routes.", llm=llm)
    reporter = FunctionAgent(name="reporter", description="Reports.", llm=llm, can_handoff_to=[])
    desk.system_prompt, reporter.system_prompt = (
        "Route.",
        "\n".join(hit.snippet for hit in client.search(QUESTION).hits),
    )
    return str(await AgentWorkflow([desk, reporter], root_agent="desk").run(QUESTION))


async def router_over_transformed_engine(llm, client):
    hyde = TransformQueryEngine(_engine(llm, client), HyDEQueryTransform(llm))
    router = RouterQueryEngine(PydanticSingleSelector.from_defaults(llm=llm), [_as_tool(hyde)], llm)
    return await _ask(llm, _as_tool(router))


async def sub_questions(llm, client):
    class OneQuestion(LLMQuestionGenerator):
        async def agenerate(self, tools, query):
            from llama_index.core.question_gen.types import SubQuestion

            return [SubQuestion(sub_question=query.query_str, tool_name="news")]

    engine = SubQuestionQueryEngine.from_defaults(
        [_as_tool(_engine(llm, client))], llm, OneQuestion.from_defaults(llm), verbose=False
    )
    return await _ask(llm, _as_tool(engine))


async def citations(llm, client):
    return await _ask(llm, _as_tool(CitationQueryEngine(BackSearchRetriever(client=client), llm)))


def chat_engine(llm, client):
    engine = CondensePlusContextChatEngine.from_defaults(BackSearchRetriever(client=client), llm=llm)
    return [str(engine.chat(question)) for question in (QUESTION, "And why?")]


def custom_retriever(llm, client):
    class Headlines(BaseRetriever):
        def __init__(self, inner):
            super().__init__()
            self._inner = inner

        def _retrieve(self, query_bundle):
            found = enumerate(self._inner.retrieve(query_bundle))
            return [NodeWithScore(node=TextNode(text=f"Headline {at}: {each.text}")) for at, each in found]

    return str(
        RetrieverQueryEngine.from_args(Headlines(BackSearchRetriever(client=client)), llm).query(QUESTION)
    )


async def custom_engine(llm, client):
    class Engine(CustomQueryEngine):
        retriever: BaseRetriever
        synthesizer: BaseSynthesizer
        template: PromptTemplate

        def custom_query(self, query_str):
            return self.synthesizer.synthesize(
                self.template.format(question=query_str), self.retriever.retrieve(query_str)
            )

    engine = Engine(
        retriever=BackSearchRetriever(client=client),
        synthesizer=get_response_synthesizer(llm),
        template=PromptTemplate("In 2 lines: {question}"),
    )
    return await _ask(llm, _as_tool(engine))


async def workflow_as_a_tool(llm, client):
    class Rag(Workflow):
        @step
        async def answer(self, event: StartEvent) -> StopEvent:
            nodes = await BackSearchRetriever(client=client).aretrieve(event.query)
            return StopEvent(str(await llm.acomplete("\n".join(each.text for each in nodes))))

    workflow = Rag()

    async def ask(query: str):
        """Ask about the news."""
        return await workflow.run(query=query)

    return await _ask(llm, ask)


async def evaluators(llm, client):
    response = await _engine(llm, client).aquery(QUESTION)
    kinds = (FaithfulnessEvaluator, RelevancyEvaluator, ContextRelevancyEvaluator)
    return [(await kind(llm=llm).aevaluate_response(QUESTION, response)).score for kind in kinds]


def index_of_served_pages(llm, client):
    pages = [Document(text=client.fetch(hit.url).text) for hit in client.search(QUESTION).hits]
    return str(VectorStoreIndex.from_documents(pages).as_query_engine(llm).query(QUESTION))


def load_and_search(llm, client):
    def pages(query: str):
        """Read the news."""
        return [Document(text=client.fetch(hit.url).text) for hit in client.search(query).hits]

    load, read = LoadAndSearchToolSpec.from_defaults(
        FunctionTool.from_defaults(pages), SummaryIndex
    ).to_tool_list()
    return load(query=QUESTION).content, read(query=QUESTION).content


async def index_of_tools(llm, client):
    tools = ObjectIndex.from_objects([BackSearchTool(client=client)], index_cls=VectorStoreIndex)
    return str(await FunctionAgent(tool_retriever=tools.as_retriever(), llm=llm).run(QUESTION))
