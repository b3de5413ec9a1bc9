//! The requests that are made, and the versions of each whose meaning is the one relied on.

use std::ops::RangeInclusive;

use kafka_protocol::messages::{self as api, ApiKey};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

pub(crate) trait Call: Encodable + HeaderVersion {
    const KEY: ApiKey;
    const SPOKEN: RangeInclusive<i16>;
    type Response: Decodable + HeaderVersion;
}

macro_rules! spoken {
    ($($key:ident($request:ident) -> $response:ident: $versions:expr,)+) => {$(
        impl Call for api::$request {
            const KEY: ApiKey = ApiKey::$key;
            const SPOKEN: RangeInclusive<i16> = $versions;
            type Response = api::$response;
        }
    )+};
}

spoken! {
    ApiVersions(ApiVersionsRequest) -> ApiVersionsResponse: 0..=0,
    SaslHandshake(SaslHandshakeRequest) -> SaslHandshakeResponse: 1..=1,
    SaslAuthenticate(SaslAuthenticateRequest) -> SaslAuthenticateResponse: 1..=2,
    Metadata(MetadataRequest) -> MetadataResponse: 7..=12,
    // Later versions name a topic by its id.
    Fetch(FetchRequest) -> FetchResponse: 11..=12,
    ListOffsets(ListOffsetsRequest) -> ListOffsetsResponse: 4..=7,
    OffsetFetch(OffsetFetchRequest) -> OffsetFetchResponse: 5..=7,
    FindCoordinator(FindCoordinatorRequest) -> FindCoordinatorResponse: 2..=3,
    // Later versions of these belong to the transaction protocol of KIP-890.
    Produce(ProduceRequest) -> ProduceResponse: 8..=11,
    InitProducerId(InitProducerIdRequest) -> InitProducerIdResponse: 1..=4,
    AddPartitionsToTxn(AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse: 1..=3,
    AddOffsetsToTxn(AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse: 1..=3,
    EndTxn(EndTxnRequest) -> EndTxnResponse: 1..=3,
    // The first to carry the member's generation, without which nothing is fenced.
    TxnOffsetCommit(TxnOffsetCommitRequest) -> TxnOffsetCommitResponse: 3..=3,
}
