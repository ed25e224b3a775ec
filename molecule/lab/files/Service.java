import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ForkJoinPool;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.util.ajax.JSON;
import org.eclipse.jetty.util.thread.QueuedThreadPool;
import org.eclipse.jetty.util.thread.ReservedThreadExecutor;

/** The lab's JVM service: two servlets in Jetty on port 8080. The JVM and Jetty size themselves. */
public class Service {
    public static void main(String[] arguments) throws Exception {
        Server server = new Server(8080);
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new Report(server), "/report");
        context.addServlet(new Work(), "/");
        server.setHandler(context);
        server.start();
    }

    /** GET /report: what was sized by the number of CPUs, as JSON. */
    static class Report extends HttpServlet {
        private final Server server;

        Report(Server server) {
            this.server = server;
        }

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            ServerConnector connector = (ServerConnector) server.getConnectors()[0];
            QueuedThreadPool pool = (QueuedThreadPool) server.getThreadPool();
            Map<String, Object> report = new LinkedHashMap<>();
            report.put("java", Runtime.version().toString());
            report.put("jetty", Server.getVersion());
            report.put("processors", Runtime.getRuntime().availableProcessors());
            report.put("collectors", ManagementFactory.getGarbageCollectorMXBeans().stream()
                    .map(GarbageCollectorMXBean::getName).toList());
            report.put("fork_join_threads", ForkJoinPool.getCommonPoolParallelism());
            report.put("jetty_acceptors", connector.getAcceptors());
            report.put("jetty_selectors", connector.getSelectorManager().getSelectorCount());
            report.put("jetty_reserved_threads", pool.getBean(ReservedThreadExecutor.class).getCapacity());
            report.put("jetty_max_threads", pool.getMaxThreads());
            response.setContentType("application/json");
            response.getWriter().println(new JSON().toJSON(report));
        }
    }

    /** GET /?ms=60 works on JSON for 60 ms of its thread's CPU time. */
    static class Work extends HttpServlet {
        private static final String ORDER =
                "{\"user\": \"u-17\", \"scopes\": [\"read\", \"write\"], \"items\": [{\"id\": 1}, {\"id\": 2}]}";
        private final JSON json = new JSON();

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            ThreadMXBean clock = ManagementFactory.getThreadMXBean();
            String ms = request.getParameter("ms");
            long end = clock.getCurrentThreadCpuTime() + (ms == null ? 0 : 1_000_000 * Long.parseLong(ms));
            while (clock.getCurrentThreadCpuTime() < end) {
                for (int i = 0; i < 4; i++) {
                    json.toJSON(json.fromJSON(ORDER));
                }
            }
            response.getWriter().println("ok");
        }
    }
}
