//! What the OpenAPI document holds beside the routes' own descriptions.

use halocline_api::{Output, Problem, Reduction, Stream};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{
    self, Content, KnownFormat, ObjectBuilder, Ref, ResponseBuilder, SchemaFormat, Type,
};
use utoipa::{OpenApi, PartialSchema, ToSchema};

use super::fields;
use crate::error::PROBLEM_JSON;

#[derive(OpenApi)]
#[openapi(
    info(title = "Halocline", description = "Runs directive-annotated stencil solvers on many GPUs."),
    paths(fields::npy, fields::vti, fields::png),
    components(schemas(Problem, Output, Reduction, Stream, Binary)),
    security(("token" = [])),
    tags(
        (name = "jobs", description = "Submitting and following jobs"),
        (name = "results", description = "What a job leaves"),
        (name = "users", description = "Users, quotas and tokens"),
        (name = "status", description = "The service itself"),
        (name = "agents", description = "For agents only"),
    )
)]
pub struct Base;

/// Stands for raw bytes.
pub struct Binary;

impl ToSchema for Binary {}

impl PartialSchema for Binary {
    fn schema() -> openapi::RefOr<openapi::Schema> {
        let format = SchemaFormat::KnownFormat(KnownFormat::Binary);
        ObjectBuilder::new().schema_type(Type::String).format(Some(format)).into()
    }
}

/// Adds what is true of every route.
pub fn complete(mut document: openapi::OpenApi) -> openapi::OpenApi {
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = |description| {
        let content = Content::new(Some(Ref::from_schema_name("Problem")));
        ResponseBuilder::new()
            .description(description)
            .content(PROBLEM_JSON, content)
            .build()
            .into()
    };
    for (path, mut item) in std::mem::take(&mut document.paths.paths) {
        let operations = [&mut item.get, &mut item.put, &mut item.post, &mut item.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.extend([
                ("4XX".into(), problem("The request is refused, and `detail` says why.")),
                ("5XX".into(), problem("The service cannot answer now.")),
            ]);
        }
        // OpenAPI has no mark for a parameter that may hold slashes.
        document.paths.paths.insert(path.replace("{*", "{"), item);
    }
    document
}
